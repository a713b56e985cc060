# The six sparse and noisy variants of TFBind8 in the GTG paper, with the methods that it compares and our own.
tasks: [tfbind8]
variants: [sparse-0.01, sparse-0.2, sparse-0.5, noisy-0.01, noisy-0.2, noisy-0.5]
seeds: 4
methods: [gtg, bdi, ict, ddom, bonet, screen, scout, random]
