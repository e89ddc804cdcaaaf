"""The cost-aware LLM cascade: providers, tiers, breakers, budgets, cache and receipts."""
