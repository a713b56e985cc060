# The built-in demo: no download, and a few minutes on two cores.
tasks: [branin, gtopx2]
seeds: 3
methods:
  - random
  - screen
  - grad-ascent
  - cma-es
  - name: gtg
    set: {steps: 600, proxy_steps: 1500}
