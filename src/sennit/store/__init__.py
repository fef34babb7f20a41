"""What a run keeps on disk: the journal, the lease and saved versions of files."""
