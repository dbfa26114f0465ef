title: The baseline with three times the steps
paper: esc10
host: embedded
config: esc10
plugins: []
set: {training.n_epochs: 78}
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
reported:
  matched: {psds1: 0.085, psds2: 0.283}
  mismatched: {psds1: 0.078, psds2: 0.261}
