"""Driving in closed loop, and nuPlan's scores. docs/closed_loop.md defines them."""
