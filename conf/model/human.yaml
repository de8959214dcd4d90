_target_: drivegen.models.planners.baselines.Human
poses: 8  # or 10, for 5 s
