"""The call stack. From the top: cache, adapting, retry, replicas, budget and limits, adapter."""
