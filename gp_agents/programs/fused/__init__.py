"""The fused rollout: rules and programs in one compiled loop that plays whole episodes."""
