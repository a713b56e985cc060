# GTG's quick preset beside the controls, with each part of its sampling switched off or changed. One fit for each seed.
tasks: [tfbind8]
seeds: 8
methods:
  - screen
  - gtg
  - {name: gtg, label: "unfiltered, α={alpha}", set: {filtering: false}, grid: {alpha: [0.6, 0.8, 1.0]}}
  - {name: gtg, label: "unfiltered, unguided", set: {filtering: false, guidance: none}}
  - {name: gtg, label: "128 trajectories, DDIM 20", set: {samples: 128, sampling_steps: 20}}
  - {name: gtg, label: "128 trajectories, DDPM 200", set: {samples: 128, sampler: ddpm, sampling_steps: 200}}
