"""A batch on Ray: an actor for each GPU, and no shared disk."""
