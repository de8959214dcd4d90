"""NAVSIM's PDM score, v1.1. docs/pdms.md defines it; score.py is the place to start reading."""
