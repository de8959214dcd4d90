"""Planners behind the one Planner protocol."""
