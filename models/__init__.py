"""Planners and video generators."""
