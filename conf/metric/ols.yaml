_target_: drivegen.evaluators.closed_loop.driving.OpenLoop
name: ols  # nuPlan's open-loop score. For `drivegen evaluate` alone.
duration_s: 15  # of the logged drive that plans are compared with, 5 to 30
horizon_s: 5  # or 3, which is all that plans of 8 poses are scored on
shorten: false  # true runs a scene whose log ends sooner for as long as it allows
