# Five methods on real data, whole, scarce and noisy.
tasks: [tfbind8, gtopx2]
variants: [full, sparse-0.2, noisy-0.2]
seeds: 2
methods: [random, screen, grad-ascent, cma-es, gtg]
