"""What every layer needs: errors, threads, compilation, array checks, progress."""
