title: BDS
paper: esc10
host: embedded
config: esc10
plugins: [bds]
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
reported:
  matched: {psds1: 0.078, psds2: 0.255}
  mismatched: {psds1: 0.081, psds2: 0.210}
