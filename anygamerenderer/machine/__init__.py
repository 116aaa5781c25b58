"""Getting a machine ready: fetching the weights, and finding what is wrong with it."""
