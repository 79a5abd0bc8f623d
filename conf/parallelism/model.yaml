# Every weight is split over all the devices.
kp1: 1
kp2: ${devices}
pp: 1
