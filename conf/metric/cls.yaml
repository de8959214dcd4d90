_target_: drivegen.evaluators.closed_loop.driving.ClosedLoop
name: cls  # nuPlan's closed-loop score. For `drivegen evaluate` alone.
duration_s: 15  # 2 to 30
rate_hz: 10  # of replanning; 10 divided by a whole number, down to 0.25
traffic: replayed  # or reactive
shorten: false  # true runs a scene whose log ends sooner for as long as it allows
