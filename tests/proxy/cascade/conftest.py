from tests.support.cascade import build, endpoint, provider, shared_redis, skip_time, state, tiers

__all__ = ["build", "endpoint", "provider", "shared_redis", "skip_time", "state", "tiers"]
