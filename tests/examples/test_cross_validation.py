from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from support import REPOSITORY

EXAMPLE = REPOSITORY / "examples/cross_validation/cross_validation.py"


def test_the_demo_shows_the_figure_that_scikit_learn_gets_alone(project):
    project.write("small.toml", "folds = 3\nstride = 9\ncosts = [0.1, 10]")
    shown = project.sennit("run", EXAMPLE, "-j", 1, "--params", "small.toml").stdout

    pipeline = make_pipeline(StandardScaler(), SelectKBest(), SVC())
    search = GridSearchCV(pipeline, {"selectkbest__k": [1, 10, 19, 28], "svc__C": [0.1, 10]}, cv=3)
    expected = cross_val_score(search, *load_breast_cancer(return_X_y=True), cv=3).mean()
    assert f"Cross-validated accuracy: {expected:.6f}\n" in shown
    assert f"scikit-learn's own:       {expected:.6f}\n" in shown
    assert project.read("accuracy.txt") in shown
    assert sum("/accuracy" in path for path in project.states()) == 3 * 3 * 4 * 2
