"""Changing a part of an earlier take: what is asked, what is read of that take, and what is sampled anew."""
