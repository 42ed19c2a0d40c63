"""What a user without geokern would write for each command. The first argument names the job."""
