"""PDM-Closed, the rule-based planner whose progress a plan is measured against."""
