#pragma once

namespace spindrift {

// Derive from ListHook<Tag> once for each list that an object can be in at the same time.
// An object leaves its list when it is destroyed.
template <typename Tag = void>
class ListHook {
 public:
  ListHook() = default;
  ListHook(const ListHook&) = delete;
  ListHook& operator=(const ListHook&) = delete;
  ~ListHook() { unlink(); }

  bool linked() const { return next_ != nullptr; }

  void unlink() {
    if (!linked()) return;
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = nullptr;
  }

 private:
  template <typename, typename>
  friend class IntrusiveList;

  ListHook* previous_ = nullptr;
  ListHook* next_ = nullptr;
};

// A doubly linked list that owns nothing and never allocates. Its ends are null when it is empty.
template <typename T, typename Tag = void>
class IntrusiveList {
  using Hook = ListHook<Tag>;

 public:
  IntrusiveList() { head_.previous_ = head_.next_ = &head_; }
  IntrusiveList(const IntrusiveList&) = delete;
  IntrusiveList& operator=(const IntrusiveList&) = delete;
  ~IntrusiveList() {
    while (!empty()) pop_front();
  }

  bool empty() const { return head_.next_ == &head_; }
  T* front() const { return item(head_.next_); }
  T* back() const { return item(head_.previous_); }
  T* next(const T& current) const { return item(static_cast<const Hook&>(current).next_); }

  void push_back(T& added) { link_before(head_, added); }
  static void insert_before(T& member, T& added) { link_before(member, added); }

  T* pop_front() {
    T* first = front();
    if (first != nullptr) remove(*first);
    return first;
  }

  static bool linked(const T& member) { return static_cast<const Hook&>(member).linked(); }
  static void remove(T& member) { static_cast<Hook&>(member).unlink(); }

 private:
  T* item(Hook* hook) const { return hook == &head_ ? nullptr : static_cast<T*>(hook); }

  static void link_before(Hook& position, Hook& added) {
    added.previous_ = position.previous_;
    added.next_ = &position;
    position.previous_->next_ = &added;
    position.previous_ = &added;
  }

  Hook head_;
};

}  // namespace spindrift
