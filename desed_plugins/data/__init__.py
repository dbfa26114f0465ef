"""Label tables, audio files and soundscapes."""
