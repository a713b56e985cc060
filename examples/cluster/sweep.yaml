# GTG at its published size beside two baselines, with the keys that matter on a cluster.
tasks: [tfbind8, superconductor]
seeds: 8
preset: paper
max_concurrent: 64
model_cache_gb: 50
methods:
  - name: gtg
    grid: {alpha: [0.6, 0.8, 1.0]}
    resources: {gpu: 0.5}
    timeout: 36000
    keep_models: true
  - grad-ascent
  - name: cma-es
    resources: {gpu: 0}
