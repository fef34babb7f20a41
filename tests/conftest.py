import pytest
from agents import Suite
from support import Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture
def suite(project):
    suite = Suite(project)
    yield suite
    suite.close()
