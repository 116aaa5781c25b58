"""The published weights: their catalogue, their folders, their headers, and downloading them."""
