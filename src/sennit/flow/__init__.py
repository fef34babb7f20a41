"""What a workflow sees (`Node`), and the fingerprints of what it adds."""
