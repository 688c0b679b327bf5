package cluster

// Observer hears what Apply changed, after the change. It must not apply events itself.
type Observer interface {
	ConfigChanged()
	// NodeChanged covers a node's record: a new node, its state, capacity, orders and reports.
	// A change in what is allocated on it comes with ContainerGranted and ContainerEnded alone.
	NodeChanged(*Node)
	NodeForgotten(*Node)
	// AppChanged comes last, after any event that changed the application's record, session or
	// demands, its submission included.
	AppChanged(*App)
	AppClosed(*App)
	// DemandChanged reports a new demand, or a change by an ask or a grant. One that is dropped
	// is reported with a count of 0.
	DemandChanged(*Demand)
	ContainerGranted(*Container)
	ContainerChanged(*Container)
	ContainerEnded(*Container)
	// IssuedChanged reports an id that entered or left State.Issued.
	IssuedChanged(AppID)
}

// Observe adds an observer of later changes.
func (s *State) Observe(observer Observer) { s.observers = append(s.observers, observer) }

// notify calls a method of every observer.
func notify[T any](s *State, method func(Observer, T), subject T) {
	for _, observer := range s.observers {
		method(observer, subject)
	}
}

// Unobserved ignores every change. An observer embeds it and declares the methods that it needs.
type Unobserved struct{}

func (Unobserved) ConfigChanged()              {}
func (Unobserved) NodeChanged(*Node)           {}
func (Unobserved) NodeForgotten(*Node)         {}
func (Unobserved) AppChanged(*App)             {}
func (Unobserved) AppClosed(*App)              {}
func (Unobserved) DemandChanged(*Demand)       {}
func (Unobserved) ContainerGranted(*Container) {}
func (Unobserved) ContainerChanged(*Container) {}
func (Unobserved) ContainerEnded(*Container)   {}
func (Unobserved) IssuedChanged(AppID)         {}
