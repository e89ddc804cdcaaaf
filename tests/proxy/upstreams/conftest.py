from tests.support.proxies import proxies  # noqa: F401
