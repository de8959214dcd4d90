# @package _global_
# For `drivegen coeval`: the planner's score on the same scenes under each sky.
variants: [real, wrong_scene, matched]
sweep:
  sun_elevation_deg: [-20, -6, 0, 6, 20, 45]
  weather: [clear, rain]
