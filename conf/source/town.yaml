_target_: drivegen.datamodules.sources.town.source.Town
scenes: 200
seed: 0  # of streets, traffic, sun and weather
scenes_per_log: 16  # fewer give more streets and skies for as many scenes
looks_seed: null  # of colours and buildings; null follows `seed`
weather: null  # clear or rain; null draws it for each log
hour: null  # local time, 0 to 24; null draws it for each log
sun_elevation_deg: null  # places the sun directly, in place of `hour`
sun_azimuth_deg: null  # with that, clockwise from north; null draws it
