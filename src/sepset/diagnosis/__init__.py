"""Why a posterior is what it is, what to test next, and which numbers it hangs on."""
