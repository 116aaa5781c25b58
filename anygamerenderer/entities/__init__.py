"""What is in a blockout and in its render: proxies, the inspector, tracks and scores."""
