"""`upgrade_control_flow`, in `upgrading`, and its two steps."""
