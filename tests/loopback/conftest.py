from tests.loopback.fixtures import hub  # noqa: F401
