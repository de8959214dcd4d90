"""The world of one scene: map, traffic, ego vehicle, and what a planner sees of it."""
