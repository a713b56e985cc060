"""Design-Bench's two morphology tasks (Trabucco et al. 2022), on current MuJoCo."""
