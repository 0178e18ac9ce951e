"""What the commands do: each workflow combines the packages below this one."""
