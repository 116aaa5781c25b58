"""From a request and one reading of its blockout to a plan of shots and windows. No torch."""
