"""The networks that only one baseline has. They are apart from their methods because they import torch."""
