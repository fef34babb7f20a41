"""A collaboration's portal: who may ask for a production, approve it and launch it."""
