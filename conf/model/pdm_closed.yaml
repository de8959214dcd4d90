_target_: drivegen.evaluators.pdms.closed.planner.PDMClosed
poses: 8
offsets_m: [0, -1, 1]  # of the paths, to the left of the centre line
speed_limit_shares: [0.2, 0.4, 0.6, 0.8, 1.0]  # the target speeds on each
min_gap_m: 1.0
headway_s: 1.5
max_acceleration_mps2: 1.5
max_deceleration_mps2: 3.0
