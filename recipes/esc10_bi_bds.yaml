title: Bi-BDS
paper: esc10
host: embedded
config: esc10
plugins: [bi_bds]
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
reported:
  matched: {psds1: 0.098, psds2: 0.294}
  mismatched: {psds1: 0.099, psds2: 0.291}
