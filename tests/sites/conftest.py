import pytest
from standins import StandIn


@pytest.fixture
def start_cluster(project, tmp_path, request):
    """Starts a stand-in scheduler, and puts its programs on the project's PATH."""

    def start(name):
        cluster = StandIn(name, tmp_path / name, project.env["PATH"])
        request.addfinalizer(cluster.__exit__)
        project.env["PATH"] = cluster.path
        return cluster

    return start
