_target_: drivegen.evaluators.pdms.closed.planner.PDMClosed
poses: 8  # or 10, for 5 s
