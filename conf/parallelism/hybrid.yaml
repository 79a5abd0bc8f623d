# Every GEMM is split two ways by kp1, and over half of the devices by kp2.
kp1: 2
kp2: ${half:${devices}}
pp: 1
