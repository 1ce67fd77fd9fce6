"""The vehicle, its tracker and the traffic around it."""
