title: RCT and BDS
paper: esc10
host: embedded
config: esc10
plugins: [rct, bds]
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
reported:
  matched: {psds1: 0.120, psds2: 0.273}
  mismatched: {psds1: 0.073, psds2: 0.151}
