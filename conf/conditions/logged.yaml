drop: []  # any of boxes, map, ego, time, weather: the generator is not shown these
weather: null  # clear or rain; null is the log's
hour: null  # local time, 0 to 24, on the log's day; the sun follows it
sun_elevation_deg: null  # places the sun directly
sun_azimuth_deg: null  # clockwise from north
