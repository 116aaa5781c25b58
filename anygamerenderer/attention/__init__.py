"""The attention path. This package needs torch alone, so that it can be tested and timed on any GPU machine."""
