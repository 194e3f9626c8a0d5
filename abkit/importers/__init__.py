"""Read results from elsewhere: other tools, tables of scores, and several logs at once."""
